package ecosystem_test

import (
	"testing"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{}) }
