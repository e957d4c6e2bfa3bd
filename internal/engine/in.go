package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/kubewait/kubewait/internal/decide"
)

// In is documented in package waitfor.
func In(c cluster.Cluster, s Subject) Subject { return Subject{&remote{c, s}} }

// remote is the subject of In: another subject, read from a cluster that is not the manager's.
type remote struct {
	cluster cluster.Cluster
	subject Subject
}

func (r *remote) validate() error {
	switch {
	case IsNil(r.cluster):
		return errors.New("the cluster of waitfor.In is nil: pass one from cluster.New")
	case !reflect.ValueOf(r.cluster).Comparable():
		return fmt.Errorf("the cluster of waitfor.In is a %T, which cannot be told from another: pass a pointer to it",
			r.cluster)
	}
	return r.subject.validate()
}

func (r *remote) readsCluster() bool { return r.subject.checker.readsCluster() }

func (r *remote) check(ctx context.Context, in checkInput) (decide.Finding, error) {
	in.reader = in.reader.In(r.cluster)
	return r.subject.checker.check(ctx, in)
}
