agents:
  helper: {type: nats}
channels:
  terminal:
    main:
      connector: nats
      dm: {policy: open}
