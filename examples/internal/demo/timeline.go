package demo

import (
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// timeline prints lines with the time since its first line, and remembers the
// state of each object that it last described.
type timeline struct {
	mu      sync.Mutex
	out     io.Writer
	began   time.Time
	objects map[string]map[string]*unstructured.Unstructured // by kind, then name
}

func newTimeline(out io.Writer) *timeline {
	return &timeline{out: out, objects: map[string]map[string]*unstructured.Unstructured{}}
}

// note prints a line about the set-up, before the story begins.
func (t *timeline) note(line string) { fmt.Fprintln(t.out, line) }

// end keeps the cleaning up out of the story.
func (t *timeline) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.out = io.Discard
}

func (t *timeline) print(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.began.IsZero() {
		t.began = time.Now()
		fmt.Fprintln(t.out)
	}
	fmt.Fprintf(t.out, "%5.1fs  %s\n", time.Since(t.began).Seconds(), line)
}

func (t *timeline) cover(kind string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.objects[kind] = map[string]*unstructured.Unstructured{}
}

// remember takes nil for an object that is gone.
func (t *timeline) remember(kind, name string, obj *unstructured.Unstructured) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.objects[kind][name] = obj
}

// shown returns the object as last described, or nil.
func (t *timeline) shown(kind, name string) (obj client.Object, covered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	objects, covered := t.objects[kind]
	if objects[name] == nil {
		return nil, covered
	}
	return objects[name], covered
}
