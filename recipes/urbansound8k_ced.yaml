# CED-base, frozen, on UrbanSound8K. Its authors publish 87.8; it is unmeasured here.
data: urbansound8k
backbone: ced_base
