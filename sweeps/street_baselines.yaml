title: Every method on the street benchmark, at one small budget
groups:
  - configs:
      Source only: street_to_uavid/baselines/source_only
      AdvEnt: street_to_uavid/baselines/advent
      SAC: street_to_uavid/baselines/sac
      ProDA: street_to_uavid/baselines/proda
      BiMaL: street_to_uavid/baselines/bimal
      DAFormer's self-training: street_to_uavid/baselines/daformer
      MIC: street_to_uavid/baselines/mic
      CROVIA: street_to_uavid/baselines/crovia
      Polar transform: street_to_uavid/baselines/polar
      EAGLE: street_to_uavid/baselines/eagle
      AST: street_to_uavid/baselines/ast
      Supervised: street_to_uavid/baselines/supervised
