module github.com/gradc/gradc

go 1.26.0

require (
	golang.org/x/exp v0.0.0-20261121134650-e1094eeca1b5
	gonum.org/v1/gonum v0.17.0
)

require golang.org/x/sys v0.50.0
