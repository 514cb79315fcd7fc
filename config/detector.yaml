# The node's parameters, at their defaults. Copy this file, edit it, and launch with config:=FILE.
/**:
  ros__parameters:
    autostart: true       # false: wait for a lifecycle manager
    weights: default      # default, large, paper, or a .safetensors file
    device: auto          # auto, cpu, cuda or cuda:N
    threads: 0            # the most CPU threads for the model; 0 for one for each core
    # threshold: 0.5      # the lowest score that is published; left out, the model's own
    crop: [0, 0, 0, 0]    # x, y, width, height in pixels; all zeros to find the picture
    max_age: 0.25         # seconds from when a frame was sent, after which it is not answered
    rename: ""            # for example: "left=PSM2,right=PSM1"
    arms: [""]            # the robot's arms to follow, for example: [PSM1, PSM2]
    registration: ""      # a registration.json for the arms to start from
