// A libnccl.so.2 that the bridge does not know.
extern "C" int ncclGetVersion(int* /*version*/) { return 0; }
