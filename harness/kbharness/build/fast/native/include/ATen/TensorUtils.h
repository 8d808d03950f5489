// Stands in for torch's header, which every operator includes and none needs.
#pragma once

#include <ATen/DimVector.h>
