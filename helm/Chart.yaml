apiVersion: v2
name: settled
description: "A Kafka-native stream processor: JSON patches in, settled events out, exactly once."
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [kafka, stream-processing]
