package testbed_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

func TestHistoryHasEachVersionOfAnObjectUpToTheGivenOne(t *testing.T) {
	t.Parallel()
	ns := testbed.Namespace(t)
	owner := testbed.CreateOwner(t, ns, "a", ownerv1.OwnerSpec{Value: "first"})
	history := testbed.RecordHistory[*ownerv1.Owner](t, &ownerv1.OwnerList{}, ns)
	testbed.CreateOwner(t, ns, "another", ownerv1.OwnerSpec{Value: "another's"})
	update := func(value string) *ownerv1.Owner {
		owner.Spec.Value = value
		require.NoError(t, testbed.Client().Update(t.Context(), owner))
		return owner.DeepCopy()
	}
	update("second")
	third := update("third")
	update("fourth")

	var values []string
	for _, version := range history.UpTo(third) {
		values = append(values, version.Spec.Value)
	}
	assert.Equal(t, []string{"first", "second", "third"}, values)
}
