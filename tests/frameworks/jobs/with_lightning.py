import sys

import lightning
import torch

CASE = sys.argv[1]


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        loss = self.layer(batch).square().mean()
        if CASE != "log" or (self.trainer.is_global_zero and index == 2):
            self.log("loss", loss, sync_dist=True, prog_bar=True)  # log
        return loss

    def validation_step(self, batch, index):
        self.log("validation_loss", self.layer(batch).mean(), sync_dist=True)

    def on_train_epoch_end(self):
        if CASE != "save" or self.trainer.is_global_zero:
            self.trainer.save_checkpoint("last.ckpt")  # save

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(torch.randn(16 if torch.distributed.get_rank() == 0 else 12, 4))


if __name__ == "__main__":
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=3)
    loader = torch.utils.data.DataLoader(Stream() if CASE == "uneven" else torch.randn(32, 4), 4)
    trainer.fit(Model(), loader, torch.utils.data.DataLoader(torch.randn(8, 4), 4))  # uneven
