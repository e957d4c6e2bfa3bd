package fleet

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

// journal records the rollouts that needed a turn, as the operators carry them out.
type journal struct {
	mu   sync.Mutex
	runs []run // in the order they began
}

type run struct {
	name, revision  string
	uid             types.UID
	began, finished time.Time
	tries           int
	first           bool
}

func (j *journal) find(owner *ownerv1.Owner, revision string) int {
	return slices.IndexFunc(j.runs, func(r run) bool { return r.uid == owner.UID && r.revision == revision })
}

func (j *journal) begin(owner *ownerv1.Owner, revision string) run {
	j.mu.Lock()
	defer j.mu.Unlock()
	i := j.find(owner, revision)
	if i < 0 {
		i = len(j.runs)
		j.runs = append(j.runs, run{name: owner.Name, uid: owner.UID, revision: revision, began: time.Now(), first: i == 0})
	}
	j.runs[i].tries++
	return j.runs[i]
}

func (j *journal) finish(owner *ownerv1.Owner, revision string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if i := j.find(owner, revision); i >= 0 && j.runs[i].finished.IsZero() {
		j.runs[i].finished = time.Now()
	}
}

func (j *journal) list() []run {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.runs)
}
