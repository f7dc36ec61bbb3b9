# Two pservers and two trainers, as an Indexed Job. It needs an image with Sounder installed, a
# ReadWriteMany claim called clicks, and a secret:
#   kubectl create secret generic clicks --from-literal=token=$(openssl rand -hex 32)
# A StatefulSet will not do: its pods must have restartPolicy Always, so the job would never end.
apiVersion: v1
kind: Service
metadata:
  name: clicks  # the job's name, so that pod i is clicks-i.clicks
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: clicks}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: clicks
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 100
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app: clicks}
    spec:
      subdomain: clicks
      restartPolicy: Never
      enableServiceLinks: false  # a service called sounder would set SOUNDER_PORT
      terminationGracePeriodSeconds: 600  # for the checkpoint
      containers:
        - name: sounder
          image: sounder
          command: [sounder, run, --launcher=kubernetes, --pservers=2, --trainers=2,
                    --token-file=/secret/token, --train=/data/train, --test=/data/test,
                    --checkpoints=/data/checkpoints, --summary=/data/summary.json]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secret, mountPath: /secret, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: clicks}}
        - {name: secret, secret: {secretName: clicks, defaultMode: 0440}}
