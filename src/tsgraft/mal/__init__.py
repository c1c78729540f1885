"""Mutually Adaptable Learning (Tan, Liu and Liu, 2024): networks that grow block by block.

The core knows nothing of windows. Any `ForecastModule` can grow a network on its own residual:

    def __init__(...):
        self.network = Network(tasks, lags, features, outputs, hidden=16, embedding=8)
        self.growth = Growth.of({"max_blocks": 3, "folds": 3, "min_gain": 0.01, "min_t": 2.0})

    def stages(self, data):
        def examples():  # called when the stage begins, and again after a resume
            return Examples(inputs, offset, target), Examples(val_inputs, val_offset, val_target)

        return [GrowthStage(self.network, examples, self.growth, self.schedule, report=self.keep_summary)]

    def configure_callbacks(self):
        return GrowthCallback()

    def forward(self, batch):
        ... offset + self.network(inputs)

- `inputs` is [tasks or 1, example, lag, feature], finite and of about unit size, oldest lag first. A tuple
  of such tensors stands for their features joined, so that shared features are held once.
- `offset`, `target` and the network's output are [task, example, output]. Missing targets are NaN. The output
  is zero for a task without blocks. Validation examples are in order of time.
- Every rank passes all the examples, on the network's device.
- `report` is called when the stage ends, with one JSON object a task: see `History.summary`.
- With `optimizer_class = RowAdamW`, a unit that loses a batch keeps its optimiser state too.

The names are in `network`, `settings`, `examples`, `stage`, `callback` and `learner`.
"""
