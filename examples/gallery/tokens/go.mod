module policy

go 1.24

require cugate v0.1.0

replace cugate => ./sdk
