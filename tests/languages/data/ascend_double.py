"""The ascend platform with the CPU for its NPU, as a plug-in."""

import os

from kbharness.languages.ascendc import AscendC
from kbharness.platforms.ascend import OWN_OPERATORS, Ascend
from kbharness.platforms.hosted import Accelerator


class Double(Ascend):
    name = "double"
    clocks = ()

    def devices(self):
        return [{}]

    def open_for_candidate(self):
        import torch

        os.environ["ASCEND_CUSTOM_OPP_PATH"] = str(OWN_OPERATORS.absolute())
        return Accelerator(torch.device("cpu"), "double", torch.default_generator, lambda: None)


class DoubleC(AscendC):
    name = "doublec"
    aliases = ()
    platforms = ("double",)
