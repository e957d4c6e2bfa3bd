package view

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPackageThatIsNotLinkedStillGivesItsGroup(t *testing.T) {
	for pkg, group := range map[string]string{
		"sigs.k8s.io/gateway-api/apis/v1beta1":               "gateway.networking.k8s.io",
		"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1": "apiregistration.k8s.io",
		"istio.io/client-go/pkg/apis/networking/v1":          UnknownGroup,
	} {
		assert.Equal(t, group, kindInPackage(pkg, "Gateway").Group, pkg)
	}
}
