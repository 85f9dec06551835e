package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stoker-cluster/stoker/internal/auth/issuer"
	"github.com/stoker-cluster/stoker/internal/auth/servercert"
	"github.com/stoker-cluster/stoker/internal/cli/sparkcompat"
	"github.com/stoker-cluster/stoker/internal/process/port"
	"github.com/stoker-cluster/stoker/internal/spark/conf"
	"github.com/stoker-cluster/stoker/services/gateway"
)

// The settings of a gateway's addresses, besides the host and port in package sparkcompat.
const (
	restPortKey  = "spark.master.rest.port"
	advertiseKey = "spark.stoker.gateway.advertise"
	yarnKey      = "spark.stoker.gateway.yarn.enabled"
	yarnPortKey  = "spark.stoker.gateway.yarn.port"
)

// The settings of its Spark Connect endpoint.
const (
	connectKey       = "spark.stoker.gateway.connect.enabled"
	connectPortKey   = "spark.stoker.gateway.connect.port"
	connectSparesKey = "spark.stoker.gateway.connect.spares"
	connectIdleKey   = "spark.stoker.gateway.connect.idleTimeout"
)

// The settings of its TLS, besides the certificate.
const (
	plainKey           = "spark.stoker.gateway.tls.plain"
	driverAuthorityKey = "spark.stoker.gateway.tls.driverAuthorities"
)

type gatewayFlags struct {
	settingsFlags
	serviceFlags
}

func newGatewayCommand() *cobra.Command {
	var f gatewayFlags
	cmd := &cobra.Command{
		Use:   "gateway [URL]",
		Short: "Let Apache Spark applications use a cluster as their Master",
		Long: `Serve spark://, the REST submission API, /json/ and the HTTP API under /api/v1 for the cluster whose bus is at URL.
With --yarn, serve --master yarn too, and with --connect, Spark Connect.
A gateway keeps no state. Run several, and one takes over the applications of another that stops.`,
		Example: "  stoker gateway --host 10.0.0.5 nats://10.0.0.5:4222",
		Args:    arguments(0, 1, ""),
		RunE:    f.run,
	}
	registerGatewayPorts(cmd, &f.settingsFlags)
	sparkcompat.IgnoreFlag(cmd, "webui-port", "", "give it to stoker console")
	f.registerDaemon(cmd)
	f.serviceFlags.register(cmd)
	return cmd
}

func (f *gatewayFlags) run(cmd *cobra.Command, args []string) error {
	settings, err := f.resolve(cmd)
	if err != nil {
		return err
	}
	c, err := gatewayConfig(settings, "", false)
	if err != nil {
		return err
	}
	if c.Log, c.Monitor, err = f.observe(cmd); err != nil {
		return err
	}
	if c.Bus, err = serviceBus(cmd, args); err != nil {
		return err
	}
	if c.Bus, err = serviceAccess(c.Bus, issuer.Gateway()); err != nil {
		return err
	}
	c.TLS = f.certificate.config()
	if err := checkPlain(c); err != nil {
		return err
	}
	if err := f.certificate.askMaster(c.Bus, issuer.Gateway(), append(gatewayHosts(&c), f.metrics)...); err != nil {
		return err
	}
	c.Ready = func(a gateway.Addresses) { ready(cmd, "%s (gateway)", gatewayURLs(a)) }
	return gateway.Run(cmd.Context(), c)
}

// registerGatewayPorts adds the flags of Spark's Master.
func registerGatewayPorts(cmd *cobra.Command, f *settingsFlags) {
	f.setting(cmd, "host", sparkcompat.GatewayHostKey, "the `HOST` on which Spark's clients are served (default 127.0.0.1)")
	cmd.Flags().StringP("port", "p", "", "`PORT` of spark://; 0 picks a free one (default 7077, or the next that is free)")
	f.bind("port", sparkcompat.GatewayPortKey)
	f.setting(cmd, "rest-port", restPortKey, "`PORT` of the REST submission API and /api/v1, or off (default 6066, or the next that is free)")
	cmd.Flags().Bool("yarn", false, "be a YARN ResourceManager too, for spark-submit --master yarn")
	f.bind("yarn", yarnKey)
	f.setting(cmd, "yarn-port", yarnPortKey, "`PORT` of the ResourceManager, which implies --yarn; 0 picks a free one (default 8032)")
	cmd.Flags().Bool("connect", false, "serve Spark Connect too, with a server for each user")
	f.bind("connect", connectKey)
	f.setting(cmd, "connect-port", connectPortKey, "`PORT` of sc://, which implies --connect; 0 picks a free one (default 15002)")
	f.setting(cmd, "connect-spares", connectSparesKey, "keep `N` Connect servers warm for users who have none (default 0)")
	f.setting(cmd, "connect-idle", connectIdleKey, "stop a Connect server after this `TIME` without a call (default 1h)")
	f.setting(cmd, "advertise", advertiseKey, "the `NAME` by which workers reach the gateway (default: --host)")
	registerAdmission(cmd, f)
	f.setting(cmd, "tls-plain", plainKey, "`WHO` may do without TLS when it is on: rpc (the default) for clients of spark://, all for HTTP too, or none")
	f.setting(cmd, "tls-driver-ca", driverAuthorityKey, "a PEM `FILE` of the authorities that must vouch for a driver that the gateway dials with TLS")
}

// gatewayConfig reads the gateway's settings. A port that is not set is Spark's default,
// or any free one if anyPorts is set. A host that is not set is busHost, or else
// loopback.
func gatewayConfig(settings *conf.Settings, busHost string, anyPorts bool) (gateway.Config, error) {
	r := conf.Read(settings)
	host := r.String(sparkcompat.GatewayHostKey, cmp.Or(busHost, "127.0.0.1"))
	rpc, badRPC := portSetting(settings, host, sparkcompat.GatewayPortKey, "7077", anyPorts)
	rest, badREST := portSetting(settings, r.String("spark.master.rest.host", host), restPortKey, "6066", anyPorts)
	c := gateway.Config{RPC: rpc, REST: rest, Advertise: r.String(advertiseKey, "")}
	if !r.Bool("spark.master.rest.enabled", true) {
		c.REST = gateway.Off
	}
	if c.Advertise == "" && net.ParseIP(host) == nil { // as in Spark, a name is advertised as it was given
		c.Advertise = host
	}
	var badYARN error
	if r.Bool(yarnKey, r.Has(yarnPortKey)) {
		c.YARN, badYARN = portSetting(settings, host, yarnPortKey, "8032", anyPorts)
		// Clients have this port in their files, so the next one would be of no use.
		c.YARN = strings.TrimSuffix(c.YARN, gateway.OrNext)
	}
	var badConnect error
	if r.Bool(connectKey, r.Has(connectPortKey)) {
		c.Connect = &gateway.Connect{Spares: r.Int(connectSparesKey, 0), IdleTimeout: r.Duration(connectIdleKey, time.Second, time.Hour), Settings: r.Prefix(sparkcompat.ConnectServerPrefix)}
		c.Connect.Address, badConnect = portSetting(settings, host, connectPortKey, "15002", anyPorts)
		c.Connect.Address = strings.TrimSuffix(c.Connect.Address, gateway.OrNext)
	} else if r.Has(connectSparesKey) || r.Has(connectIdleKey) {
		badConnect = errors.New("--connect-spares and --connect-idle are for Spark Connect, which is off; give --connect")
	}
	badTLS := readGatewayTLS(r, &c)
	policy, err := admissionPolicy(settings)
	c.TrustedNetworks, c.AllowedHosts, c.Secret = policy.Trusted.String(), policy.Hosts, policy.Secret
	return c, cmp.Or(usageError(cmp.Or(badRPC, badREST, badYARN, badConnect, badTLS, r.Err())), err)
}

func readGatewayTLS(r *conf.Reader, c *gateway.Config) (err error) {
	c.Plain = gateway.Plain(strings.ToLower(r.String(plainKey, "")))
	if !slices.Contains([]gateway.Plain{"", gateway.PlainRPC, gateway.PlainAll, gateway.PlainNone}, c.Plain) {
		return fmt.Errorf("--tls-plain (%s) is %q; give rpc, all or none", plainKey, c.Plain)
	}
	if path := r.String(driverAuthorityKey, ""); path != "" {
		c.DriverAuthorities, err = servercert.ReadAuthorities(path)
	}
	return err
}

// checkPlain keeps an operator from believing that TLS is required where it is off.
func checkPlain(c gateway.Config) error {
	if c.TLS == nil && c.Plain != "" && c.Plain != gateway.PlainAll {
		return usageError(fmt.Errorf("--tls-plain (%s) is %s, but TLS is off; give --tls, or --tls-cert and --tls-key", plainKey, c.Plain))
	}
	return nil
}

// gatewayURLs is the gateway's part of a ready line.
func gatewayURLs(a gateway.Addresses) string {
	urls := a.Master
	if a.REST != "" {
		urls += " " + port.Scheme(a.TLS) + a.REST
	}
	if a.YARN != "" {
		urls += " yarn://" + a.YARN
	}
	if a.Connect != "" {
		urls += " sc://" + a.Connect
	}
	return urls
}
