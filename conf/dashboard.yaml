entity: ${oc.env:WANDB_ENTITY,null}
project: ${oc.env:WANDB_PROJECT,tsgraft}
name: tsgraft
output: null

layout:  # shows what logger=wandb logs
  _target_: wandb_workspaces.workspaces.Workspace
  settings: {_target_: wandb_workspaces.workspaces.WorkspaceSettings, x_axis: trainer/global_step}
  sections:
    - _target_: wandb_workspaces.workspaces.Section
      name: Scores
      is_open: true
      panels:
        - {_target_: wandb_workspaces.reports.v2.BarPlot, title: val/mse, metrics: [val/mse]}
        - {_target_: wandb_workspaces.reports.v2.BarPlot, title: test/mse, metrics: [test/mse]}
        - {_target_: wandb_workspaces.reports.v2.BarPlot, title: test/mae, metrics: [test/mae]}
        - {_target_: wandb_workspaces.reports.v2.BarPlot, title: test/pinball, metrics: [test/pinball]}
        - {_target_: wandb_workspaces.reports.v2.BarPlot, title: test/coverage_80, metrics: [test/coverage_80]}
        - {_target_: wandb_workspaces.reports.v2.BarPlot, title: test/ece, metrics: [test/ece]}
        - _target_: wandb_workspaces.reports.v2.ScatterPlot
          title: Does validation predict the test?
          x: {_target_: wandb_workspaces.reports.v2.SummaryMetric, name: val/mse}
          y: {_target_: wandb_workspaces.reports.v2.SummaryMetric, name: test/mse}
        - _target_: wandb_workspaces.reports.v2.ScatterPlot
          title: Error against cost
          x: {_target_: wandb_workspaces.reports.v2.SummaryMetric, name: time/fit_cpu_s}
          y: {_target_: wandb_workspaces.reports.v2.SummaryMetric, name: val/mse}
    - _target_: wandb_workspaces.workspaces.Section
      name: Training
      is_open: true
      panels:
        - _target_: wandb_workspaces.reports.v2.LinePlot
          title: Training loss
          x: trainer/global_step
          metric_regex: '.*/loss$'
        - _target_: wandb_workspaces.reports.v2.LinePlot
          title: Validation error
          x: trainer/global_step
          metric_regex: '.*/val_(mse|loss)$'
    - _target_: wandb_workspaces.workspaces.Section
      name: Forecasts
      is_open: true
      panels:
        - {_target_: wandb_workspaces.reports.v2.MediaBrowser, title: forecast, media_keys: [figures/forecast]}
        - _target_: wandb_workspaces.reports.v2.MediaBrowser
          title: test_forecasts
          media_keys: [figures/test_forecasts]
        - _target_: wandb_workspaces.reports.v2.MediaBrowser
          title: error_by_step
          media_keys: [figures/error_by_step]
        - _target_: wandb_workspaces.reports.v2.MediaBrowser
          title: error_by_channel
          media_keys: [figures/error_by_channel]
    - _target_: wandb_workspaces.workspaces.Section
      name: Calibration and latents
      is_open: true
      panels:
        - {_target_: wandb_workspaces.reports.v2.MediaBrowser, title: reliability, media_keys: [figures/reliability]}
        - {_target_: wandb_workspaces.reports.v2.MediaBrowser, title: latents, media_keys: [figures/latents]}
    - _target_: wandb_workspaces.workspaces.Section
      name: Grown networks
      is_open: true
      panels:
        - _target_: wandb_workspaces.reports.v2.MediaBrowser
          title: architecture
          media_keys: [figures/architecture]
        - {_target_: wandb_workspaces.reports.v2.MediaBrowser, title: masks, media_keys: [figures/masks]}
        - {_target_: wandb_workspaces.reports.v2.MediaBrowser, title: saliency, media_keys: [figures/saliency]}
    - _target_: wandb_workspaces.workspaces.Section
      name: Growth
      is_open: true
      panels:
        - _target_: wandb_workspaces.reports.v2.BarPlot
          title: 'Batches won, by unit'
          metrics: [mal/wins_by_unit/MLP, mal/wins_by_unit/CNN, mal/wins_by_unit/RNN]
        - {_target_: wandb_workspaces.reports.v2.BarPlot, title: Blocks, metrics: [mal/blocks, mal/rejected]}
        - {_target_: wandb_workspaces.reports.v2.BarPlot, title: Mask sparsity, metrics: [mal/mask_zeros]}
        - _target_: wandb_workspaces.reports.v2.BarPlot
          title: Connections
          metrics: [mal/connections_kept, mal/connections_pruned]
        - {_target_: wandb_workspaces.reports.v2.WeavePanelSummaryTable, table_name: mal/error_by_block_table}
        - {_target_: wandb_workspaces.reports.v2.WeavePanelSummaryTable, table_name: gains}
    - _target_: wandb_workspaces.workspaces.Section
      name: Options
      is_open: true
      panels:
        - {_target_: wandb_workspaces.reports.v2.RunComparer, diff_only: true}
