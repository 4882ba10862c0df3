# The R side of the exchange that __init__.py describes.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
shape <- as.integer(arguments[2:3])
settings <- as.numeric(arguments[-(1:3)])
subjects <- readLines(file.path(folder, "subjects.txt"))
cells <- readBin(file.path(folder, "votes.f64"), "double", prod(shape))
votes <- matrix(ifelse(is.nan(cells), NA, cells), shape[1], byrow = TRUE)

hand_back <- function(name, values) {
  writeBin(as.double(values), file.path(folder, paste0(name, ".f64")))
}

timed <- function(fit, repeats) {
  seconds <- numeric(repeats)
  for (i in seq_len(repeats)) seconds[i] <- system.time(result <- fit())[["elapsed"]]
  hand_back("seconds", seconds)
  result
}

# emIRT writes yes, no and missing as 1, -1 and 0.
signed <- function(votes) ifelse(is.na(votes), 0, 2 * votes - 1)
