version: 1
recipe: blockwise
format: hybrid
grad-amax-epsilon: 1e-12
weight-pow2: false
keep-gemms: [wgrad]
exclude: ["lm_head/*", "h_[01]/*"]
min-size: 32
