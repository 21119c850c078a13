"""What only NCCL and CUDA do. The first argument names the job. Tests find lines by comments."""

import ctypes
import os
import sys
import time

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
device = torch.device("cuda", rank)
cudart = ctypes.CDLL(None)


def values(count=4):
    return torch.ones(count).to(device)


def join(eager=True):
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device if eager else None)


def exchange(*transfers):
    batch = [dist.P2POp(function, values(), peer) for function, peer in transfers]
    for work in dist.batch_isend_irecv(batch):
        work.wait()


def connect_pair(group=None):
    """Until two ranks have met, each transfer blocks the host."""
    dist.all_reduce(values())
    for sender in (0, 1):
        (dist.send if rank == sender else dist.recv)(values(), 1 - rank, group)
    torch.cuda.synchronize()


def receive_on_another_stream():
    join()
    connect_pair()
    if rank == 0:
        work = dist.irecv(values(), 1)
        dist.all_reduce(values())
        work.wait()
    else:
        dist.all_reduce(values())
        dist.send(values(), 0)


def first_peer_of_a_batch_is_away():
    join()
    dist.barrier()
    if rank == 1:
        time.sleep(3600)
    exchange((dist.isend, 1), (dist.isend, 2)) if rank == 0 else exchange((dist.irecv, 0))


def first_batch_of_only_two_ranks():
    join(eager=False)
    if rank == 2:
        time.sleep(3600)
    exchange((dist.isend if rank == 0 else dist.irecv, 1 - rank))


def batched_send_and_plain_receive():
    join(eager=False)
    dist.barrier()
    exchange((dist.isend, 1)) if rank == 0 else dist.recv(values(), 0)


def new_kernel_between_receive_and_send():
    join()
    ways = [dist.new_group(), dist.new_group()]
    for way in ways:
        connect_pair(way)
    data = values()
    os.environ["CUDA_MODULE_LOADING"] = "LAZY"
    with torch.cuda.stream(torch.cuda.Stream()):
        work = dist.irecv(values(), 1 - rank, group=ways[rank])
    data.sin_()  # loads
    dist.send(data, 1 - rank, group=ways[1 - rank])
    work.wait()


def small_sends_before_a_long_kernel():
    """Healthy: NCCL buffers a small send, so the stream is held only by the kernel after it."""
    join()
    connect_pair()
    dist.send(values(), 1 - rank)
    cudart.cudaLaunchHostFunc(None, cudart.sleep, ctypes.c_void_p(3))
    torch.cuda.synchronize()
    dist.recv(values(), 1 - rank)


def mismatch_then_exception():
    join()
    for step in range(5):
        dist.all_reduce(values(2 if (rank, step) == (2, 3) else 4))  # mismatches
    torch.cuda.synchronize()
    dist.barrier()
    if rank == 0:
        raise MemoryError("a size that was garbage")
    dist.barrier()


def many_streams():
    join()
    streams = [torch.cuda.Stream(priority=-(index % 3)) for index in range(80)]
    for stream in streams:
        with torch.cuda.stream(stream):
            dist.all_reduce(values())
            stream.synchronize()
    with torch.cuda.stream(streams[-1]):
        if rank == 0:
            dist.all_reduce(values())
            streams[-1].synchronize()
        else:
            dist.recv(values(), 0)


def harmless_error_then_a_real_one():
    join()
    assert cudart.cudaFree(ctypes.c_void_p(8)) != 0
    cudart.cudaGetLastError()
    dist.barrier()
    if rank == 1:
        torch.cuda.set_device(99)
    dist.barrier()


globals()[sys.argv[1]]()
torch.cuda.synchronize()
dist.destroy_process_group()
