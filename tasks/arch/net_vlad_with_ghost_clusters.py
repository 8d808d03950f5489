import math

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """NetVLAD pooling of a set of descriptors, with ghost clusters.

    Each descriptor is softly assigned to cluster_size + ghost_clusters clusters by
    softmax(batch_norm(x @ clusters)), and the ghost clusters are then dropped. For each cluster,
    the descriptors' differences from its centre in clusters2 are summed, weighted by assignment.
    The sums are L2-normalised per cluster, then flattened and L2-normalised again. mask is ignored.

    Input: x (batch_size, num_features, feature_size). Output:
    (batch_size, feature_size * cluster_size).
    """

    def __init__(self, cluster_size: int, feature_size: int, ghost_clusters: int) -> None:
        super().__init__()
        self.cluster_size = cluster_size
        all_clusters = cluster_size + ghost_clusters
        std = 1 / math.sqrt(feature_size)
        self.clusters = nn.Parameter(std * torch.randn(feature_size, all_clusters))
        self.batch_norm = nn.BatchNorm1d(all_clusters)
        self.clusters2 = nn.Parameter(std * torch.randn(1, feature_size, cluster_size))

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        logits = self.batch_norm(x.flatten(0, 1) @ self.clusters)
        assignment = logits.softmax(dim=1)[:, : self.cluster_size].unflatten(0, x.shape[:2])
        centres = assignment.sum(dim=1, keepdim=True) * self.clusters2
        residuals = (assignment.transpose(1, 2) @ x).transpose(1, 2) - centres
        return F.normalize(F.normalize(residuals, dim=1).flatten(1), dim=1)


batch_size = 2048
num_features = 100
feature_size = 512
cluster_size = 32
ghost_clusters = 16


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(batch_size, num_features, feature_size)]


def get_init_inputs() -> list[object]:
    return [cluster_size, feature_size, ghost_clusters]


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 128
    feature_size = 192
    ghost_clusters = 8


VARIED = ("batch_size", "num_features")
