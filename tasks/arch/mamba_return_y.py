import torch
import torch.nn as nn
import torch.nn.functional as F


def segment_sums(x: torch.Tensor) -> torch.Tensor:
    """out[..., i, j] is the sum of x[..., j + 1 : i + 1] where j <= i, and -inf elsewhere."""
    totals = x.cumsum(dim=-1)
    length = x.shape[-1]
    future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
    return (totals[..., :, None] - totals[..., None, :]).masked_fill(future, -torch.inf)


class Model(nn.Module):
    """Mamba-2 state-space scan that returns the output at every time step.

    Each head of each sequence has a (d_head, d_state) state. At step t:

        state = exp(A[t]) * state + outer(X[t], B[t])
        Y[t] = state @ C[t]

    The state starts from zero, or from initial_states (batch_size, 1, n_heads, d_head, d_state).
    The recurrence is evaluated in chunks of block_len steps.

    Input: X (batch_size, seq_length, n_heads, d_head). Output: Y, of the same shape.
    """

    def __init__(
        self,
        batch_size: int,
        seq_length: int,
        n_heads: int,
        d_head: int,
        d_state: int,
        block_len: int = 64,
    ) -> None:
        super().__init__()
        self.block_len = block_len
        self.A = nn.Parameter(torch.randn(batch_size, seq_length, n_heads))
        self.B = nn.Parameter(torch.randn(batch_size, seq_length, n_heads, d_state))
        self.C = nn.Parameter(torch.randn(batch_size, seq_length, n_heads, d_state))

    def forward(self, X: torch.Tensor, initial_states: torch.Tensor | None = None) -> torch.Tensor:
        # Axes: b batch, c and z chunk, l and s step in a chunk, h head, p d_head, n d_state.
        x, a, b, c = (t.unflatten(1, (-1, self.block_len)) for t in (X, self.A, self.B, self.C))
        a = a.permute(0, 3, 1, 2)
        log_decay = a.cumsum(dim=-1)

        # What each chunk adds to the state by its end.
        decay_to_end = torch.exp(log_decay[..., -1:] - log_decay)
        states = torch.einsum("bclhn,bhcl,bclhp->bchpn", b, decay_to_end, x)

        # The state at every chunk boundary.
        if initial_states is None:
            initial_states = torch.zeros_like(states[:, :1])
        states = torch.cat([initial_states, states], dim=1)
        chunk_decay = torch.exp(segment_sums(F.pad(log_decay[..., -1], (1, 0))))
        states = torch.einsum("bhzc,bchpn->bzhpn", chunk_decay, states)

        # Each output comes from the steps of its own chunk and from the state before that chunk.
        within = torch.einsum("bclhn,bcshn,bhcls,bcshp->bclhp", c, b, segment_sums(a).exp(), x)
        carried = torch.einsum("bclhn,bchpn,bhcl->bclhp", c, states[:, :-1], log_decay.exp())
        return (within + carried).flatten(1, 2)


batch_size = 2048
seq_length = 128
n_heads = 8
d_head = 64
d_state = 16
block_len = 64


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, seq_length, n_heads, d_head)]


def get_init_inputs() -> list[object]:
    return [batch_size, seq_length, n_heads, d_head, d_state, block_len]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 32
    seq_length = 96
    n_heads = 6
    d_head = 48
    block_len = 24


VARIED = ()
