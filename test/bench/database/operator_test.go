package database_test

import (
	"testing"

	"github.com/kubewait/kubewait/examples/database/operator"
	"github.com/kubewait/kubewait/examples/database/scenario"
	"github.com/kubewait/kubewait/test/bench/database"
)

const example = "../../../examples/database/"

func TestHandWrittenOperator(t *testing.T) {
	scenario.Run(t, scenario.StartCluster(t, example+"config"), database.Setup)
}

func TestKubewaitTakesOver(t *testing.T) {
	scenario.RunTakeover(t, scenario.StartCluster(t, example+"config"), database.Setup, operator.Setup)
}
