# Finding each cough in phone recordings, tested on the data's own test part
data: coughs
task: detect
