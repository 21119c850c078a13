#include "tool/cluster/remote/slurm.h"

#include <doctest/doctest.h>

namespace ddpdiag {

TEST_CASE("each node has its own count of GPUs, of all types, in each component") {
  const GpuCounts counts = parse_gpu_counts(R"(JobId=7 HetJobId=7 HetJobOffset=0 JobName=train
   NumNodes=3 NumCPUs=6
   JOB_GRES=gpu:a100:7
     Nodes=gpu[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:a100:2(IDX:0,3),nic:1(IDX:0),gpu:t4:1(IDX:4)
     Nodes=gpu3 CPU_IDs=0-1 Mem=0 GRES=gpu:1(IDX:5)

JobId=8 HetJobId=7 HetJobOffset=1 JobName=train
     Nodes=gpu3 CPU_IDs=2 Mem=0 GRES=
)");

  CHECK(counts ==
        GpuCounts{{{"7", "gpu1"}, 3}, {{"7", "gpu2"}, 3}, {{"7", "gpu3"}, 1}, {{"8", "gpu3"}, 0}});
}

}  // namespace ddpdiag
