import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    """Cross-entropy: the mean over rows i of -log_softmax(predictions[i])[targets[i]].

    Input predictions: (batch_size, num_classes), logits
    Input targets: (batch_size,), int64 in [0, num_classes)
    Output: (), a single number
    """

    def forward(self, predictions: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(predictions, targets)


batch_size = 32768
num_classes = 4096


def get_inputs() -> list[torch.Tensor]:
    predictions = torch.rand(batch_size, num_classes)
    targets = torch.randint(0, num_classes, (batch_size,))
    return [predictions, targets]


def get_init_inputs() -> list[object]:
    return []


# The task's other sizes. From here on, the file is not shown to a model.
class Small:
    batch_size = 4096
    num_classes = 1024


VARIED = ("batch_size", "num_classes")
