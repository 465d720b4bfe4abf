a: &a {margin: 1}
mixed_precision: fp8
fp8_config:
  <<: [*a]
  backend: MSAMP
  format: >
    E4M3
deepspeed_config: {zero_stage: 1}
