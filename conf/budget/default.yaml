# Every axis is null, which gives the architecture's own ladder. So are `parameters` and `states`, which choose widths.
defaults: [axes]
