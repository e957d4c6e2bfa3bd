package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubewait/kubewait/internal/testbed"
)

// editorVariable makes this program an editor. It holds the path of the test server's kubeconfig.
const editorVariable = "KUBEWAIT_BENCH_EDITOR"

// An edit is a merge patch of the object at an API path. One with no patch deletes the object.
type edit struct{ Path, Patch string }

// A script is edits to be sent in order, with a gap after each.
type script struct {
	Edits []edit
	Gap   time.Duration
}

func editFlag(namespace string, i int, key, value string) edit {
	return edit{"/api/v1/namespaces/" + namespace + "/configmaps/" + subjectName(i), fmt.Sprintf(`{"data":{%q:%q}}`, key, value)}
}

// play has another process send the edits. Sending one takes more CPU time than an
// operator spends on its event, and would hide the difference between two operators.
func (s script) play(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	input, err := json.Marshal(s)
	if err != nil {
		return err
	}
	editor := exec.CommandContext(ctx, self)
	editor.Env = append(os.Environ(), editorVariable+"="+testbed.Plane().Kubeconfig())
	editor.Stdin = strings.NewReader(string(input))
	if output, err := editor.CombinedOutput(); err != nil {
		return fmt.Errorf("the editor failed: %w", errors.Join(err, errors.New(string(output))))
	}
	return nil
}

// serveAsEditor does not return if this process was started by play.
func serveAsEditor() {
	kubeconfig := os.Getenv(editorVariable)
	if kubeconfig == "" {
		return
	}
	if err := sendEdits(kubeconfig, os.Stdin); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func sendEdits(kubeconfig string, input io.Reader) error {
	var s script
	if err := json.NewDecoder(input).Decode(&s); err != nil {
		return err
	}
	cfg, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	cfg.QPS = -1
	api, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return err
	}
	for _, e := range s.Edits {
		request := api.RESTClient().Patch(types.MergePatchType).AbsPath(e.Path).Body([]byte(e.Patch))
		if e.Patch == "" {
			request = api.RESTClient().Delete().AbsPath(e.Path)
		}
		if err := request.Do(context.Background()).Error(); err != nil {
			return err
		}
		time.Sleep(s.Gap)
	}
	return nil
}
