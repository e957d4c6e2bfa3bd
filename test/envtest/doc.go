// Package envtest starts a real Kubernetes control plane on loopback, for
// tests and demos: etcd, kube-apiserver and, on request, kube-controller-manager
// with stand-ins for the kubelet and a storage driver. It runs on Linux and macOS.
//
// It never uses an existing cluster, whatever KUBECONFIG or
// USE_EXISTING_CLUSTER say. Its processes and files go when
// [ControlPlane.Stop] is called or the calling process ends, even by a panic, a
// test timeout or SIGKILL.
//
// # Binaries
//
// [Start] takes the binaries from the first of these:
//
//  1. The directory that KUBEBUILDER_ASSETS names, if it is set.
//  2. Its cache, kubewait/envtest under [os.UserCacheDir].
//  3. conda-forge, if micromamba is on PATH and the machine is not ARM.
//  4. The bundle that controller-runtime's envtest downloads. This one has no
//     kube-controller-manager.
//
// The last two install pinned versions into the cache, which any number of
// processes may share. A cached bundle without kube-controller-manager gives way
// to conda-forge's as soon as that binary is needed and micromamba is there.
//
// TEST_ASSET_ETCD, TEST_ASSET_KUBE_APISERVER,
// TEST_ASSET_KUBECTL and TEST_ASSET_KUBE_CONTROLLER_MANAGER each replace one
// binary.
package envtest
