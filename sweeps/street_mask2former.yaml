title: EAGLE's network on the street benchmark
groups:
  - configs:
      source only: street_to_uavid/source_only
      constraint between regions: street_to_uavid/eagle
