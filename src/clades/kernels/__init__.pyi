from ._rate_kernel import RateKernel as RateKernel
