early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val_loss
  patience: 10  # validations; a run has about fifty
  min_delta: 0.0
