// Package database_test compares the two operators of examples/database.
package database_test

import (
	"testing"

	"github.com/kubewait/kubewait/examples/database/handwritten"
	"github.com/kubewait/kubewait/examples/database/operator"
	"github.com/kubewait/kubewait/examples/database/scenario"
)

const example = "../../../examples/database/"

func TestHandWrittenOperator(t *testing.T) {
	scenario.Run(t, scenario.StartCluster(t, example+"config"), handwritten.Setup)
}

func TestKubewaitTakesOver(t *testing.T) {
	scenario.RunTakeover(t, scenario.StartCluster(t, example+"config"), handwritten.Setup, operator.Setup)
}
