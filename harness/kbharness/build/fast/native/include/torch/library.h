// Stands in for operator registration. Answers that use TORCH_LIBRARY build stock.
#pragma once
