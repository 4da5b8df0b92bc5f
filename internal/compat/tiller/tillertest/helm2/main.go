// Command helm2 runs Helm 2's own packages for package tillertest. It reads JSON from standard input, and then
// serves as Tiller on loopback, stores or reads records, or loads charts as the helm 2 client does.
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/helm/pkg/chartutil"
	"k8s.io/helm/pkg/proto/hapi/chart"
	"k8s.io/helm/pkg/proto/hapi/release"
	"k8s.io/helm/pkg/proto/hapi/services"
	"k8s.io/helm/pkg/releaseutil"
	"k8s.io/helm/pkg/storage"
	"k8s.io/helm/pkg/storage/driver"
	"k8s.io/helm/pkg/tlsutil"
	"k8s.io/helm/pkg/version"
)

const (
	tillerVersion = "v2.17.0"
	messageLimit  = 20 << 20
)

type input struct {
	Host                   string
	CA, Cert, Key          []byte
	Namespace              string
	Secrets                bool
	TLSCA, TLSCert, TLSKey string
	Name                   string
	Releases               []*release.Release
	Charts                 []struct {
		Files  []*chartutil.BufferedFile
		Values string
	}
}

func main() {
	log.SetOutput(io.Discard) // Helm 2 warns of many values.
	var in input
	err := json.NewDecoder(os.Stdin).Decode(&in)
	if err == nil {
		err = map[string]func(input) error{"serve": serve, "store": store, "history": history, "load": load}[os.Args[1]](in)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "helm2:", err)
		os.Exit(1)
	}
}

func newTiller(in input) (*tiller, error) {
	if in.Host == "" {
		return &tiller{records: storage.Init(driver.NewMemory())}, nil
	}
	core, err := corev1.NewForConfig(&rest.Config{
		Host: in.Host, QPS: 1000, Burst: 1000, UserAgent: "Go-http-client/2.0",
		TLSClientConfig: rest.TLSClientConfig{CAData: in.CA, CertData: in.Cert, KeyData: in.Key},
	})
	if err != nil {
		return nil, err
	}
	var records driver.Driver = driver.NewConfigMaps(core.ConfigMaps(in.Namespace))
	if in.Secrets {
		records = driver.NewSecrets(core.Secrets(in.Namespace))
	}
	return &tiller{records: storage.Init(records), cluster: cluster{core.RESTClient()}}, nil
}

func serve(in input) error {
	service, err := newTiller(in)
	if err != nil {
		return err
	}
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(messageLimit), grpc.MaxSendMsgSize(messageLimit),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 20 * time.Second}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := checkClient(ctx); err != nil && !strings.HasSuffix(info.FullMethod, "/GetVersion") {
				return nil, err
			}
			return next(ctx, request)
		}),
	}
	if in.TLSCert != "" {
		config, err := tlsutil.ServerConfig(tlsutil.Options{
			CaCertFile: in.TLSCA, CertFile: in.TLSCert, KeyFile: in.TLSKey, ClientAuth: tls.RequireAndVerifyClientCert,
		})
		if err != nil {
			return err
		}
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	server := grpc.NewServer(options...)
	services.RegisterReleaseServiceServer(server, service)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	return server.Serve(listener)
}

func checkClient(ctx context.Context) error {
	sent, _ := metadata.FromIncomingContext(ctx)
	if client := strings.Join(sent["x-helm-api-client"], ""); !version.IsCompatible(client, tillerVersion) {
		return fmt.Errorf("incompatible versions client[%s] server[%s]", client, tillerVersion)
	}
	return nil
}

func store(in input) error {
	service, err := newTiller(in)
	if err != nil {
		return err
	}
	for _, record := range in.Releases {
		write := service.records.Create
		if _, err := service.records.Get(record.Name, record.Version); err == nil {
			write = service.records.Update
		}
		if err := write(record); err != nil {
			return err
		}
	}
	return nil
}

func history(in input) error {
	service, err := newTiller(in)
	if err != nil {
		return err
	}
	records, err := service.records.History(in.Name)
	if err != nil {
		return err
	}
	releaseutil.SortByRevision(records)
	return json.NewEncoder(os.Stdout).Encode(records)
}

func load(in input) error {
	var charts []*chart.Chart
	for _, given := range in.Charts {
		loaded, err := chartutil.LoadFiles(given.Files)
		if err == nil {
			err = chartutil.ProcessRequirementsEnabled(loaded, &chart.Config{Raw: given.Values})
		}
		if err == nil {
			err = chartutil.ProcessRequirementsImportValues(loaded)
		}
		if err != nil {
			return err
		}
		charts = append(charts, loaded)
	}
	return json.NewEncoder(os.Stdout).Encode(charts)
}
