# mirt's three-parameter logistic model, with a normal prior on each asymptote's log odds.
# Settings: that prior's mean and SD. `other` has the slopes, the thresholds and the asymptotes.
source("exchange.R")
colnames(votes) <- paste0("i", seq_len(shape[2]))
model <- sprintf("F = 1-%1$d\nPRIOR = (1-%1$d, g, norm, %2$f, %3$f)", shape[2], settings[1], settings[2])
fit <- timed(function() mirt::mirt(votes, model, "3PL", verbose = FALSE), 1)
scores <- mirt::fscores(fit, full.scores.SE = TRUE)
items <- mirt::coef(fit, simplify = TRUE)$items
hand_back("theta", scores[, 1])
hand_back("sd", scores[, 2])
hand_back("other", c(items[, "a1"], -items[, "d"], items[, "g"]))
