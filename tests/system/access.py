"""Tokens and certificates for tests."""
import secrets
import subprocess


def token(shop, name="token"):
    shop.write(name, secrets.token_hex(32) + "\n").chmod(0o600)
    return ["--token-file", shop.folder / name]


def certify(shop, authority, name, hosts="IP:127.0.0.1"):
    """The commands of docs/cluster.md. Returns the flags."""
    def openssl(*arguments):
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-days", "2", *arguments],
                       cwd=shop.folder, check=True, capture_output=True)
    if not (shop.folder / f"{authority}.pem").exists():
        openssl("-subj", f"/CN={authority}", "-keyout", f"{authority}.key", "-out",
                f"{authority}.pem")
    openssl("-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem",
            "-CA", f"{authority}.pem", "-CAkey", f"{authority}.key",
            "-addext", f"subjectAltName={hosts}", "-addext", "basicConstraints=CA:false")
    return ["--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key", "--tls-ca", f"{authority}.pem"]
