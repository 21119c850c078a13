import sys

import torch
from accelerate import Accelerator

CASE = sys.argv[1]
accelerator = Accelerator(cpu=True)
model = torch.nn.Linear(4, 1)
model, optimizer, loader = accelerator.prepare(
    model,
    torch.optim.SGD(model.parameters(), lr=0.01),
    torch.utils.data.DataLoader(torch.randn(50, 4), 4),
)
for epoch in range(3):
    for batch in loader:
        optimizer.zero_grad()
        outputs = model(batch)
        accelerator.backward(outputs.square().mean())
        optimizer.step()
    if CASE != "gather" or accelerator.is_main_process:
        accelerator.gather_for_metrics(outputs.detach())  # gather
    accelerator.gather(torch.ones(1 + accelerator.process_index * (CASE == "ragged")))  # ragged
    accelerator.save_state(f"epoch-{epoch}")
    accelerator.wait_for_everyone()
accelerator.end_training()
