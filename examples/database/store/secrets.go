package store

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/kubewait/kubewait/examples/database/api/v1"
)

// PasswordKey is where the Secret of [NewPassword] has the password.
const PasswordKey = "password"

// PasswordName names the Secret of [NewPassword].
func PasswordName(db *v1.Database) metav1.ObjectMeta { return named(db, "-password") }

// CertificateName names the Secret of [NewCertificate].
func CertificateName(db *v1.Database) metav1.ObjectMeta { return named(db, "-tls") }

// NewPassword returns another password at each call.
func NewPassword(db *v1.Database) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: PasswordName(db), Data: map[string][]byte{PasswordKey: []byte(rand.Text())}}
}

// NewCertificate returns another self-signed certificate for the members at each call.
func NewCertificate(db *v1.Database) (*corev1.Secret, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		DNSNames:  []string{fmt.Sprintf("*.%s.%s.svc", db.Name, db.Namespace)},
		NotBefore: time.Now(), NotAfter: time.Now().AddDate(10, 0, 0),
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	return &corev1.Secret{ObjectMeta: CertificateName(db), Type: corev1.SecretTypeTLS, Data: map[string][]byte{
		corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}}, errors.Join(certificateErr, keyErr)
}
