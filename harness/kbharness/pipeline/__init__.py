"""The long-lived harness. It schedules jobs, and holds the run's secret and the build cache."""
