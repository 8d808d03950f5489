"""The ways in which a kernel can confine a process. `choice` finds those that work here."""
