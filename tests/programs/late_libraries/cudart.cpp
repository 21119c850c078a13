// A CUDA runtime whose answer says which one it is.
#include <cuda_runtime_api.h>

cudaError_t cudaGetDevice(int* device) {
  *device = MAJOR;
  return cudaSuccess;
}
