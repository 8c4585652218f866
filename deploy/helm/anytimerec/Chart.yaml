apiVersion: v2
name: anytimerec
description: A streaming top-N recommender that builds the best model a CPU budget can buy
type: application
version: 0.1.0
appVersion: 0.1.0
