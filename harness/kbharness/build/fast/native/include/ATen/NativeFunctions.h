// Stands in for the declarations of all at::native kernels. Answers that name one build stock.
#pragma once
