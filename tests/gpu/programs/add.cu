// The device code that old_runtime.c registers.
extern "C" __global__ void add(unsigned *total, unsigned term) { atomicAdd(total, term); }
