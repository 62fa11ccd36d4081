# Where campaigns and their history are kept: FireWorks' launchpad file.
#
# With `host: null`, probworks starts its own private MongoDB when it needs one.
# `probworks db config` prints the path of a file with which `lpad -l` and `rlaunch -l` reach it.
host: null

# To use a server of your own, give its host, and keep the file to yourself (chmod 600):
# port: 27017
# name: probworks
# username: me
# password: secret
# authsource: probworks
# mongoclient_kwargs: {tls: true, tlsCAFile: /path/to/ca.pem}
