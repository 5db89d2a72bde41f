"""`hydra/launcher=dask`. It has no class: widedeep's sweepers send each trial's training to the cluster themselves."""

from hydra.core.config_store import ConfigStore

ConfigStore.instance().store("dask", {"address": None, "patience": 60}, "hydra/launcher", provider="widedeep")
