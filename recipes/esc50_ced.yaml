# CED-base, frozen, on ESC-50. Its authors publish 97.3; it is unmeasured here.
data: esc50
backbone: ced_base
