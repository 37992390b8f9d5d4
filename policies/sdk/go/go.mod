module cugate

go 1.24
