// Some kernels include the log of the host's driver, through a header that they share with host code. None calls it.
#pragma once
