from suite.counts import pin_instructions

pin_instructions()
